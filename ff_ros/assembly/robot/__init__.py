"""Assembly on a table: pieces followed in their own frames, and goals that follow them."""
