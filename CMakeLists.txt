cmake_minimum_required(VERSION 3.26)
project(maskwright LANGUAGES CXX)

option(MASKWRIGHT_WERROR "Treat compiler warnings as errors" OFF)
string(COMPARE EQUAL "${SKBUILD_STATE}" wheel is_wheel)
option(MASKWRIGHT_PROFILED "With GCC, build twice and optimise by a profile of the first build" ${is_wheel})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*/*.cpp)

# A few translation units build several times quicker than one for each file, and inline across them. What runs
# for most tokens is in the first.
function(group_sources group)
  list(TRANSFORM ARGN REPLACE ".+" "native/\\0/*.cpp")
  file(GLOB members CONFIGURE_DEPENDS ${ARGN})
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${group})
endfunction()
group_sources(matching *)
group_sources(loading table grammar lexer budget dump)
group_sources(rewriting normalise drafts)
group_sources(bindings python logits)

function(add_core target)
  nanobind_add_module(${target} STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(${target} PRIVATE native)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${MASKWRIGHT_WERROR}>:-Werror>)
  # Sets of bytes are ranked by counting bits. Every x86-64 that numpy supports has the instruction.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
    target_compile_options(${target} PRIVATE -mpopcnt)
  endif()
endfunction()

add_core(_core)
if(MASKWRIGHT_PROFILED AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_CROSSCOMPILING)
  include(native/training/training.cmake)
endif()

install(TARGETS _core LIBRARY DESTINATION maskwright)
