"""Tables in numpy that are searched by key and forgotten oldest first. They know no rule of counting."""
