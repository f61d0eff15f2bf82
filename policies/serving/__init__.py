"""From a campaign's history and definition to what is published for its ad servers."""
