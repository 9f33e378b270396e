"""What every layer needs: arguments, columns, messages, files and calls into the plugin."""
