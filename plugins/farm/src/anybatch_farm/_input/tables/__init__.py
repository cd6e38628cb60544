"""Where rows come from: sheets, workbooks, lists of names and grids."""
