# A fused multiply-add rounds differently, so only `compute` may contract: the rest agrees on every CPU.
add_compile_options(-ffp-contract=off -fno-math-errno -Wno-psabi)
if(FASTLITE_DEVELOP)
  add_compile_options(-Wall -Wextra -Werror)
endif()

# Only this folder is instrumented, so the cached XNNPACK still serves.
if(FASTLITE_SANITIZE)
  set(sanitizers -fsanitize=${FASTLITE_SANITIZE} $<$<STREQUAL:${FASTLITE_SANITIZE},address>:-fsanitize=undefined>)
  add_compile_options(${sanitizers} -fno-sanitize-recover=all -O1 -g1)
  add_link_options(${sanitizers})
endif()

# A layer is an OBJECT library, because a static archive would drop the kernels that only register themselves.
# The arguments after the folder go to target_link_libraries.
function(add_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cc")
  add_library(fastlite_${name} OBJECT ${sources})
  target_include_directories(fastlite_${name} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(fastlite_${name} ${ARGN})
  set(layers ${layers} fastlite_${name} PARENT_SCOPE)
endfunction()

add_layer(platform platform PUBLIC Threads::Threads)
add_layer(base base PUBLIC fastlite_platform)
add_layer(model model PUBLIC fastlite_base third_party::flatbuffers)
add_layer(compute compute PUBLIC fastlite_base third_party::kissfft PRIVATE third_party::cpuinfo third_party::highway)
add_layer(ir ir PUBLIC fastlite_model)
add_layer(schedule schedule PUBLIC fastlite_ir)
add_layer(steps steps PUBLIC fastlite_ir fastlite_compute)
add_layer(rewrite rewrite PUBLIC fastlite_steps)
add_layer(core core PUBLIC fastlite_rewrite fastlite_schedule)
add_layer(runtime runtime PUBLIC fastlite_core)
add_layer(kernels kernels PUBLIC fastlite_core fastlite_steps)
add_layer(xnnpack delegates/xnnpack PUBLIC fastlite_rewrite fastlite_schedule PRIVATE third_party::xnnpack)
add_layer(fused delegates/fused PUBLIC fastlite_rewrite fastlite_schedule)
add_layer(external delegates/external PUBLIC fastlite_core)
add_layer(flex flex PUBLIC fastlite_kernels)
# Their loops over channels are plain C++, which GCC vectorizes only at this level.
set_source_files_properties(flex/kernels/windowed.cc flex/kernels/boxes.cc
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<OR:$<CONFIG:Debug>,$<BOOL:${FASTLITE_SANITIZE}>>>:-O3>)
add_layer(bindings bindings PUBLIC ${layers} PRIVATE pybind11::module)

# Parsing these headers is most of the work on a typical file. Builds with Clang still check each file's own includes.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_precompile_headers(fastlite_steps PRIVATE <algorithm> <cmath> steps/step.h)
  target_precompile_headers(fastlite_rewrite PRIVATE <algorithm> rewrite/match.h)
  target_precompile_headers(fastlite_core PRIVATE <algorithm> core/plan.h)
  target_precompile_headers(fastlite_kernels PRIVATE <algorithm> <cmath> kernels/support/checks.h)
  target_precompile_headers(fastlite_flex PRIVATE <algorithm> flex/expansion.h)
  target_precompile_headers(fastlite_bindings PRIVATE bindings/bindings.h)
endif()

target_compile_options(fastlite_compute PRIVATE $<$<NOT:$<OR:$<CONFIG:Debug>,$<BOOL:${FASTLITE_SANITIZE}>>>:-O3> -ffp-contract=fast)
# Otherwise GCC copies a tile's sums around within its loop, or on ARM loads so early that it spills them.
set_source_files_properties(compute/gemm/block_gemm.cc compute/gemm/gemm_bytes.cc compute/gemm/gemm_float.cc
  compute/gemm/gemm_matrix.cc compute/gemm/gemm_pairs.cc compute/gemm/strided_product.cc compute/gemm/widened_gemm.cc
  compute/winograd/integer_winograd.cc
  PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fira-region=one;-fno-schedule-insns>")
set_source_files_properties(compute/depthwise/bytes.cc compute/depthwise/float.cc compute/depthwise/pair_sweep.cc
  compute/depthwise/float_sweep.cc compute/winograd/winograd.cc
  PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
# Otherwise it copies the sums into and out of each dot instruction, which is inline assembly.
set_property(SOURCE compute/gemm/block_gemm.cc compute/gemm/gemm_matrix.cc compute/gemm/gemm_shallow.cc compute/depthwise/bytes.cc
  compute/depthwise/wide_sweep.cc compute/winograd/integer_winograd.cc APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-tree-coalesce-vars>)
# On ARM the same option makes the loop over the lanes of `sdot` spill.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm)")
  set_property(SOURCE compute/gemm/gemm_bytes.cc APPEND PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-tree-coalesce-vars>)
else()
  # Otherwise each tile computes beforehand where that loop will leave its pointers.
  set_property(SOURCE compute/gemm/gemm_bytes.cc compute/gemm/gemm_float.cc compute/depthwise/float_sweep.cc APPEND PROPERTY COMPILE_OPTIONS
    $<$<CXX_COMPILER_ID:GNU>:-fno-tree-scev-cprop>)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  set_source_files_properties(compute/half/kernels.cc PROPERTIES COMPILE_OPTIONS
    "-march=armv8.2-a+fp16;$<$<CXX_COMPILER_ID:GNU>:-fira-region=one;-fno-schedule-insns>")
endif()

if(WIN32)
  # In a cross-build the tag would be the host's.
  unset(Python_SOABI)
  # Before 3.12, Python's headers work this out only for Microsoft's compiler.
  target_compile_definitions(fastlite_bindings PRIVATE MS_WIN64)
endif()
Python_add_library(_core MODULE WITH_SOABI)
target_link_libraries(_core PRIVATE ${layers})
if(WIN32)
  target_link_options(_core PRIVATE LINKER:--gc-sections -s)
elseif(APPLE)
  target_link_options(_core PRIVATE LINKER:-dead_strip)
else()
  target_link_options(_core PRIVATE LINKER:--gc-sections "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
endif()

if(FASTLITE_DEVELOP)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/fastlite")
endif()
install(TARGETS _core LIBRARY DESTINATION fastlite)
