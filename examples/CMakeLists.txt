axle_add_model(bigram SOURCES bigram.cc TARGET cpu)
add_executable(bigram_demo bigram_demo.cc)
target_link_libraries(bigram_demo PRIVATE bigram)
