"""The only code that touches llama.cpp. Importing this package loads no native code."""
