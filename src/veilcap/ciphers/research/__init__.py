"""Research ciphers: two functions on a picture's array. None of them is secure."""
