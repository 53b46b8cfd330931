"""The jobs that users run, each as one function."""
