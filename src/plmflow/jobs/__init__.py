"""What each rule runs: read the input receipts, call one stage, write a receipt."""
