"""From files to the columns that a model uses: joins, changes of frequency, and definitions."""
