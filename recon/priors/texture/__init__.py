"""The picture as its own template: wide holes borrow from the known pixels around them."""
