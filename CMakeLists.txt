cmake_minimum_required(VERSION 3.26)
project(maskwright LANGUAGES CXX)

option(MASKWRIGHT_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
# A few translation units build several times quicker than one for each file, and inline across them.
file(GLOB bindings CONFIGURE_DEPENDS native/python/*.cpp native/logits/*.cpp)
file(GLOB drafts CONFIGURE_DEPENDS native/drafts/*.cpp native/normalise/*.cpp)
file(GLOB loading CONFIGURE_DEPENDS native/table/*.cpp native/grammar/*.cpp native/lexer/*.cpp native/budget/*.cpp
     native/dump/*.cpp)
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP core)
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)
set_source_files_properties(${drafts} PROPERTIES UNITY_GROUP drafts)
set_source_files_properties(${loading} PROPERTIES UNITY_GROUP loading)
target_include_directories(_core PRIVATE native)
target_link_libraries(_core PRIVATE Threads::Threads)
target_compile_options(_core PRIVATE -Wall -Wextra $<$<BOOL:${MASKWRIGHT_WERROR}>:-Werror>)

# Sets of bytes are ranked by counting bits. Every x86-64 that numpy supports has the instruction.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  target_compile_options(_core PRIVATE -mpopcnt)
endif()

install(TARGETS _core LIBRARY DESTINATION maskwright)
