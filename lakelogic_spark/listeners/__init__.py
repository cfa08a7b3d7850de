"""What listens to the events of `engine.events`. `registry` lists them."""
