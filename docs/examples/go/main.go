// go run . CAMPAIGN VISITOR [ELIGIBLE_AD ...]
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/open-feature/go-sdk-contrib/providers/ofrep"
	"github.com/open-feature/go-sdk/openfeature"
	"github.com/segmentio/kafka-go"
)

func main() {
	campaign, visitor, eligible := os.Args[1], os.Args[2], os.Args[3:]
	ctx := context.Background()

	token := ofrep.WithBearerToken(env("OFREP_TOKEN", "none"))
	must(openfeature.SetProviderAndWait(ofrep.NewProvider(env("OFREP_URL", "http://127.0.0.1:9465"), token)))

	attributes := map[string]any{}
	if len(eligible) > 0 {
		attributes["eligible"] = eligible
	}
	// The provider puts the flag key into the URL as it is. PathEscape would leave a plus unencoded.
	flagKey := strings.ReplaceAll(url.QueryEscape(campaign), "+", "%20")
	choice, err := openfeature.NewDefaultClient().StringValueDetails(
		ctx, flagKey, "house ad", openfeature.NewEvaluationContext(visitor, attributes))
	fmt.Println(choice.Value)
	if err != nil {
		log.Print(err)
	}
	if choice.Reason != openfeature.SplitReason {
		return // It is the default, which is not counted.
	}

	producer := &kafka.Writer{
		Addr:         kafka.TCP(strings.Split(env("KAFKA", "localhost:9092"), ",")...),
		RequiredAcks: kafka.RequireAll,
		BatchTimeout: 10 * time.Millisecond,
	}
	defer producer.Close()
	send := func(topic string, event map[string]any) {
		value, err := json.Marshal(event)
		must(err)
		must(producer.WriteMessages(ctx, kafka.Message{Topic: topic, Value: value}))
	}
	id := rand.Text()
	impression := map[string]any{"impression_id": id, "campaign": campaign, "ad": choice.Value, "eligible": eligible}
	maps.Copy(impression, choice.FlagMetadata)
	send(env("IMPRESSIONS_TOPIC", "impressions"), impression)
	// Later, if the visitor clicks:
	send(env("CLICKS_TOPIC", "clicks"), map[string]any{"impression_id": id, "campaign": campaign})
}

func env(name, fallback string) string { return cmp.Or(os.Getenv(name), fallback) }

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
