"""Charts for every page and report: SVG that the page's own style sheet dresses."""
