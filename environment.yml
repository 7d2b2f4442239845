# What building Axle needs, from conda-forge, for a Linux system whose own packages lack MLIR 22. See docs/install.md.
name: axle
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cli11
  - cmake>=4.4
  - gxx>=16
  - libabseil
  - mlir=22.1
  - ninja
  - nlohmann_json
  # LLVM's CMake package looks for these.
  - libxml2-devel
  - zlib
  - zstd
