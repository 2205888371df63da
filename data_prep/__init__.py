"""Raw downloads in, training inputs out. Run each command with `python -m data_prep.NAME`."""
