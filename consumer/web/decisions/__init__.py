"""`adbandit serve`: decisions for ad servers in any language."""
