import pytest

from adbandit._errors import AdbanditError
from producer_sim.compare.reading.dataset import read_dataset
from producer_sim.compare.reading.values import _SPELLINGS, meaning_of
from tests.support.data import save
from tests.support.reading import counts, read


def test_no_spelling_has_two_meanings():
    for meaning, entries in _SPELLINGS["columns"].items():
        for spelling in ",".join(entries).split(","):
            assert meaning_of(spelling)[0] == meaning, spelling


@pytest.mark.parametrize(
    "text",
    [
        "Report\n\nAd Name;Impr.;Link clicks;CTR\nA;12.000;300;2,5%\nB;900;9;1%\nTotal;12.900;309;\n",
        ',Clicks,Creative ID,Views\n0,300.0,A,"12,000"\n1,9.0,B,900\n,309,,"12,900"\n',
        "day,ad,impressions,clicks\n1,A,2000,100\n1,B,900,9\n2,A,10 000,200\n",
        "thing,impressions,clicks\nA,12000.000,300.000\nB,900.000,9.000\n",
        "segments.date,ad_group_ad.ad.id,metrics.impressions,metrics.clicks\n2026-03-01,A,12000,300\n2026-03-01,B,900,9\n",
        "Ad name,Cost,Impression,Clicks (destination)\nA,5,12000,300\nB,1,900,9\nTotal of 2 results,6,12900,309\n",
        "Nombre del anuncio,Impresiones,Clics en el enlace\nA,12000,300\nB,900,9\nResultados de 2 anuncios,12900,309\n",
        "Ad,Device,Impressions,Clicks\nAll,All,12900,309\nA,All,12000,300\nA,Phone,2000,100\nA,PC,10000,200\n"
        "B,All,900,9\nB,PC,900,9\n",
        "Ad,Day,Impressions,Clicks\nA,Mon,2000,100\nA,Tue,10000,200\nA Total,,12000,300\nB,Mon,900,9\nB Total,,900,9\n",
        "Customer ID,Budget type,Ad,Impr.,Clicks\n7,Total,A,12000,300\n7,Total,B,900,9\n",
    ],
)
def test_totals_as_people_save_them(tmp_path, text):
    dataset = read(save(tmp_path, text))
    assert (dataset.kind, counts(dataset)) == ("totals", {"A": (12_000, 300), "B": (900, 9)})


@pytest.mark.parametrize(
    "text",
    [
        "impression,ad,click\n1000,A,0\n1003,B,1\n1001,A,1\n1009,B,0\n",
        "variant,clicked\nA,\nB,x\nA,x\nB,\n",
        "Gruppe;geklickt\nA;nein\nB;ja\nA;ja\nB;nein\nSumme;2\n",
        "ad,clicked_at\nA,NULL\nB,2026-03-01 10:00\nA,1772359200\nB,\n",
        "user,ad,event\n1,A,view\n2,B,click\n3,A,click\n4,B,view\n",
        "user,ad,event\n1,A,view\n2,B,view\n2,B,click\n3,A,view\n3,A,click\n3,A,purchase\n4,B,view\n",
    ],
)
def test_logs_as_people_save_them(tmp_path, text):
    dataset = read(save(tmp_path, text))
    assert (dataset.kind, counts(dataset)) == ("a log", {"A": (2, 1), "B": (2, 1)})


def test_an_ad_may_be_called_total(tmp_path):
    text = "ad,impressions,clicks\nTotal Wine,9000,100\nAll new,9000,200\nB,100,1\n"
    assert list(counts(read(save(tmp_path, text)))) == ["All new", "B", "Total Wine"]


def test_ads_of_one_name_are_told_apart_by_their_ids(tmp_path):
    text = "Ad name,Ad ID,Impressions,Clicks\nSale,1,900,90\nSale,2,900,9\n--,3,900,9\n"
    assert list(counts(read(save(tmp_path, text)))) == ["3", "Sale (1)", "Sale (2)"]


def test_a_flag_always_wins(tmp_path):
    file = save(tmp_path, "ad,impressions,clicks,day,user,test,device\nx,A,10,3,1,t,u\nx,B,20,4,1,t,u\n")
    flags = {"ad": "Impressions", "impressions": "clicks", "clicks": "day", "time": "user", "visitor": "test"}
    dataset = read(file, **flags, segment="ad", test="device")
    assert counts(dataset) == {"A": (10, 3), "B": (20, 4)}
    assert [dataset.columns[role] for role in ("time", "visitor", "segment", "test")] == [
        ["user"],
        ["test"],
        ["ad"],
        ["device"],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ad,impressions,clicks\nA,10,11\nB,5,1\n", "line 2: 'A' has more clicks"),
        ("ad,impressions,clicks\nA,10,1\nB,5.5,1\n", "line 3: 'impressions' has '5.5'"),
        ("ad,impressions,clicks\nA,120.000,3.000\nB,50.000,1.000\n", "line 2: .*decimal or thousands"),
        ("ad,impressions,clicks\nA,90,1\n,50,1\nB,90,1\n", "line 3: the ad has no name"),
        ("ad,impressions,clicks\nA,90,1\nB,90,2\nYhteensä,180,3\n", "line 4: this row is the sum"),
        ("ad,impressions,clicks\nA,90,1\nB,90,2\nSecond test\nA,9,3\nB,9,1\n", "line 4: expected 3 columns"),
        ("variant,arm,clicks\nA,x,1\nB,y,0\n", "could each be the ad column. Choose one with --ad-column"),
        ("ad,click\nA,1\nB,3\n", "line 3: the click column has '3'.*--impressions-column"),
        ("thing,when,click\nA,1,1\nB,2,0\n", "--ad-column.*--matrix. Its columns are 'thing', 'when', 'click'"),
        ("ad,impressions,ctr\nA,10,1%\nB,5,2%\n", "--click-column. Its columns are 'ad', 'impressions', 'ctr'"),
        ("ad,impressions,clicks\nA,10,1\n", "only one ad"),
        ("ad,impressions,clicks\nTotal,10,1\n", "no impressions"),
    ],
)
def test_an_ambiguous_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(AdbanditError, match=message):
        read(save(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        "Day,Ad status,Ad,Impr.,Clicks\n1,On,A,12000,300\n1,On,B,900,9\n1,Total: Search,--,3000,20\n",
        "ad,impressions,clicks\nA,12000,300\nB,900,9\nTotal - account,31000,950\nAverage,6450,154.5\n",
        "ad,device,impressions,clicks\nA,Phone,2000,100\nA,PC,10000,200\nA,Total,12000,300\nB,PC,900,9\n",
        "day,ad,impressions,clicks\nMon,A,2000,100\nTue,A,10000,200\nAll,A,12000,300\nMon,B,900,9\nAll,B,900,9\n",
        "ad,impressions,clicks\nA,12000,300\nB,900,9\nExported by,Jane\nPage:,1\n\nRows,2\n",
        "day,ad,impressions,clicks\n2026-03-01,A,12000,300\n2026-03-01,B,900,9\nSource,Google Ads\n",
        "ad,day,impressions,clicks\nA,Mon,2000,100\n,Tue,10000,200\nB,Mon,400,4\n,Tue,500,5\n,,12900,309\n",
        "Ad title,Title part 1,Impressions,Clicks\n,A,12000,300\n,B,900,9\n-,-,12900,309\n",
    ],
)
def test_subtotals_footers_and_merged_cells_change_no_count(tmp_path, text):
    assert counts(read(save(tmp_path, text))) == {"A": (12_000, 300), "B": (900, 9)}


def test_an_ad_may_be_called_average_and_the_last_may_have_no_clicks(tmp_path):
    text = "ad,impressions,clicks\nLow,900,9\nAverage,900,20\nHigh,900,\n"
    assert counts(read(save(tmp_path, text))) == {"Low": (900, 9), "Average": (900, 20), "High": (900, 0)}


def test_ads_of_one_headline_are_told_apart_by_the_second(tmp_path):
    text = "Headline 1,Headline 2,Impr.,Clicks\nAcme,Kite,900,90\nAcme,Boat,900,9\n"
    assert list(counts(read(save(tmp_path, text)))) == ["Acme (Boat)", "Acme (Kite)"]


def test_a_visitor_converts_once_however_many_pages_they_view(tmp_path):
    text = "user,group,page views,converted\n1,A,7,no\n2,B,3,yes\n3,A,2,yes\n4,B,9,no\n"
    assert counts(read(save(tmp_path, text))) == {"A": (2, 1), "B": (2, 1)}


def test_a_log_without_a_known_click_column_is_not_blamed_for_being_no_matrix(tmp_path):
    with pytest.raises(AdbanditError, match="no column clearly holds the clicks"):
        read(save(tmp_path, "userid,version,rounds,retention_7\n1,gate_30,3,False\n2,gate_40,8,True\n"))


def test_ads_may_be_named_after_their_formats(tmp_path):
    assert read(save(tmp_path, "Banner,Video,Text\n" + "0,0,0\n" * 30 + "1,0,1\n")).kind == "a 0/1 matrix"


def test_a_total_is_found_beside_an_ad_that_sounds_like_one(tmp_path):
    text = "ad,impressions,clicks\nAll ads,1850,100\nA,900,90\nB,900,9\nAll new,50,1\n"
    assert list(counts(read(save(tmp_path, text)))) == ["A", "All new", "B"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ad,impressions,clicks\nA,90,1\nB,90,n/a\n", "line 3: 'clicks' has 'n/a', which may not mean 0"),
        ("ad,impressions,clicks\nA,90,1\nB,90,#N/A\n", "line 3: 'clicks' has '#N/A'"),
        ("ad,impressions,clicks\nA,90,1\nB,90,1\nB,NaN,4\n", "line 4: 'impressions' has 'NaN'"),
        ("ad,click\nA,1\nA,0\nB,NA\nB,0\n", "line 4: 'click' has 'NA'"),
        ("ad,impressions,swipes,conversions\nA,900,90,1\nB,900,9,2\n", "'swipes' or 'conversions'.*--click-column"),
        (
            "ad,sessions,converted\nA,7,0\nB,3,1\nA,2,1\nB,9,0\n",
            "--impressions-column none.*--impressions-column 'sess",
        ),
        (
            "ad,headline,n,clicks\nA,x,90,1\nA,y,90,2\nB,x,90,3\nB,y,90,5\n",
            "--ad-column 'headline', or --segment-column",
        ),
        ("ad,impressions,clicks\nA,90,1\nB,90,2\nTotal - Acme,900,30\n", "line 4: .*could be a name or a total"),
        ("ad,impressions,clicks\nA,90,1\nB,90,2\nTotal: Discovery,90,1\n", "line 4: .*could be a name or a total"),
        ("Mainos,Näytöt,Klikit\n1,900,9\n2,900,90\n", "the headers do not say"),
        ("Mainos,Klikattu\nA,1\nB,0\nA,0\n", "the headers do not say"),
    ],
)
def test_weak_evidence_gets_a_question(tmp_path, text, message):
    with pytest.raises(AdbanditError, match=message):
        read(save(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "first", "caveat"),
    [
        ("ad,impressions,conversions\nA,900,9\nB,900,2\n", (900, 9), "by 'conversions' per impression"),
        ("ad,impressions,clicks,unique clicks\nA,900,9,5\nB,900,2,2\n", (900, 9), "To use 'unique clicks'"),
        ("ad,visitors,clicks,unique clicks\nA,900,9,5\nB,900,2,2\n", (900, 5), "To use 'clicks'"),
        ("user,ad,sessions,clicked\n1,A,7,0\n2,B,3,1\n3,A,2,1\n4,B,9,0\n", (2, 1), "each row counts once"),
        ("ad,impressions,clicks\nA,900,NULL\nB,900,2\n", (900, 0), "Took the empty clicks for 0 on line 2"),
        ("campaign,ad,n,clicks\nTotal - Body,A,900,9\nTotal - Body,B,900,2\n", (900, 9), "'Total - Body' is no sum"),
    ],
)
def test_a_guess_that_could_change_the_answer_is_a_caveat(tmp_path, text, first, caveat):
    dataset = read(save(tmp_path, text))
    assert counts(dataset)["A"] == first
    assert caveat in dataset.caveats[0]


@pytest.mark.parametrize(
    "text",
    [
        "user,ad,views,clicks\n1,A,7,0\n2,B,3,1\n3,A,2,1\n4,B,9,0\n",
        "ad,day,impressions,clicks\nA,Mon,9,1\nB,Mon,12,1\nB,Tue,n/a,n/a\n",
        "ad,day,n,clicks\nA,Mon,4,1\nA,Tue,5,0\nTotal - A,,9,1\nB,Mon,12,1\nTotal - B,,12,1\n",
    ],
)
def test_a_plain_file_gets_no_caveat(tmp_path, text):
    dataset = read(save(tmp_path, text))
    assert (counts(dataset), dataset.caveats) == ({"A": (9, 1), "B": (12, 1)}, [])


def test_several_columns_can_name_the_ad(tmp_path):
    file = save(tmp_path, "ad,headline,n,clicks\nA,x,90,1\nA,y,90,2\nB,x,90,3\nB,y,90,5\n")
    assert list(counts(read_dataset(file, {"ad": ["ad", "headline"]}))) == ["A / x", "A / y", "B / x", "B / y"]
    assert list(counts(read(file, segment="headline"))) == ["A", "B"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ad,paid in,revenue\nA,USD,5\nB,JPY,700\n", "by 'paid in', the values are in JPY, USD"),
        ("ad,orders,revenue\nA,1,5\nB,1,n/a\n", "line 3: 'revenue' has 'n/a' beside a conversion"),
        ("ad,event,revenue\nA,view,\nB,view,\nB,purchase,n/a\n", "line 4: 'revenue' has 'n/a' beside a conversion"),
        ("ad,event,revenue\nA,landed,\nB,landed,\nB,purchase,5\n", "'event' has purchases, but no views"),
        ("ad,orders,revenue\nA,1,5\nB,0,#N/A\n", "line 3: 'revenue' has '#N/A'"),
    ],
)
def test_values_that_cannot_be_added_are_refused(tmp_path, text, message):
    with pytest.raises(AdbanditError, match=message):
        read(save(tmp_path, text), value="revenue")


@pytest.mark.parametrize(("last", "column"), [("0", None), ("", None), ("$0.00", None), ("0.05", "revenue")])
def test_a_column_of_zeros_is_not_taken_for_revenue(tmp_path, last, column):
    dataset = read(save(tmp_path, f"ad,impressions,clicks,revenue\nA,900,9,0\nB,900,20,{last}\n"))
    assert (dataset.likely_value_column, bool(dataset.notes)) == (column, bool(column))
