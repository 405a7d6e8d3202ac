cmake_minimum_required(VERSION 3.24...4.1)
project(fastlite C CXX)

option(FASTLITE_DEVELOP "Treat warnings as errors, keep symbols, and put the extension in python/fastlite" OFF)
set(FASTLITE_SANITIZE "" CACHE STRING "address (with undefined behaviour) or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Hidden symbols let fastlite share a process with other copies of its dependencies.
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-ffunction-sections -fdata-sections)
include(third_party/arm32.cmake)

find_package(Threads REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR "Python's C headers are missing. On Debian: sudo apt-get install python3-dev")
endif()
find_package(pybind11 CONFIG REQUIRED)

add_subdirectory(third_party)
add_subdirectory(csrc)
