"""The formats whose cells have no fixed type: CSV, JSON Lines and workbooks."""
