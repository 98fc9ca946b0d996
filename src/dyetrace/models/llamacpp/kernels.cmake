# Only the kernels gain from full optimisation, and the rest compiles far sooner without.
add_compile_options(-O3)

# Older GCCs take most of the set-up of Intel's AMX tiles for dead stores. The server then crashes.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-tree-dse;-fno-dse>")
