# Saved on Windows – in its own code page.
size: 32
labels: left_half.csv
