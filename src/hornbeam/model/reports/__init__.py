"""What a model can tell about itself without data: summaries, dumps and importance."""
