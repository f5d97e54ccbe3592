# Builds the core a first time with counters, runs train.py on that, and has GCC lay out `_core` by the counts.
add_core(training)
set_target_properties(training PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY counting)

# Otherwise GCC names a private function by its object's path, which differs between the two builds.
set(by_order --param=profile-func-internal-id=1)
target_compile_options(training PRIVATE -fprofile-generate ${by_order})
target_link_options(training PRIVATE -fprofile-generate)
# What the training never ran is still optimised for speed.
target_compile_options(_core PRIVATE -fprofile-use -fprofile-partial-training ${by_order})

# GCC writes the counts of an object beside it, and looks for them there.
set(counted ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/training.dir/Unity)
set(guided ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/_core.dir/Unity)
add_custom_command(
  OUTPUT trained
  COMMAND rm -f ${counted}/*.gcda
  COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_LIST_DIR}/train.py $<TARGET_FILE:training>
  COMMAND cp ${counted}/*.gcda ${guided}
  COMMAND touch trained
  DEPENDS training ${CMAKE_CURRENT_LIST_DIR}/train.py
  COMMENT "Training the core")
add_custom_target(counts DEPENDS trained)
add_dependencies(_core counts)
