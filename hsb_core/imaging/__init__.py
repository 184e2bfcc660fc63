"""Image operations that the engine and plugins share. Planes are channels x height x width."""
