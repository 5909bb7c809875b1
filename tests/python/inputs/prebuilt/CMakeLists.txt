# Stands in for the project when a test makes a wheel: it installs what BUILD has compiled already.
cmake_minimum_required(VERSION 3.25)
project(prebuilt NONE)
add_custom_target(kiln_cli)
add_custom_target(kiln_compiler)
add_custom_target(kiln_python_stubs)
install(SCRIPT ${BUILD}/cmake_install.cmake ALL_COMPONENTS)
