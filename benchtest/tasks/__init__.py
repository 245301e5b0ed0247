"""What a cell is asked to do: builds, question suites, speed sweeps and replays."""
