"""What several test modules share: data, oracles, servers and a working directory to drive."""
