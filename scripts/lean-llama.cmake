# The binding forces llama.cpp's `common` library on, which is half the compile time and is never loaded.
# A normal variable set after llama.cpp's project() call shadows that cached value.
set(LLAMA_BUILD_COMMON OFF)
