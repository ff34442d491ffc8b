"""How statements and rows reach a database. What the SQL says is the flavors' business."""
