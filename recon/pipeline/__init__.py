"""From arrays with holes to a result: what the data choose, and the order in which it is done."""
