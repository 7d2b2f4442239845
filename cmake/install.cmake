# cmake --install and CPack. The component `runtime` links compiled models, and `compiler` adds the command.

function(install_component_files component)
  foreach(header IN LISTS axle_${component}_headers)
    cmake_path(GET header PARENT_PATH folder)
    file(REAL_PATH ${PROJECT_BINARY_DIR}/include/${header} source)
    install(FILES ${source} DESTINATION include/${folder} COMPONENT ${component})
  endforeach()
  list(TRANSFORM axle_${component}_scripts PREPEND ${PROJECT_BINARY_DIR}/${axle_scripts}/)
  install(FILES ${axle_${component}_scripts} DESTINATION ${axle_scripts} COMPONENT ${component})
endfunction()

# The folders are fixed, and not GNUInstallDirs', because the command finds them from its own place.
install(TARGETS axle_runtime DESTINATION lib COMPONENT runtime)
if(TARGET axle_mpi)
  install(TARGETS axle_mpi DESTINATION lib COMPONENT runtime)
  list(APPEND axle_runtime_scripts axle_mpi.cmake)
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS openmpi-bin)
endif()
install_component_files(runtime)
install(FILES LICENSE DESTINATION share/doc/axle-runtime RENAME copyright COMPONENT runtime)

if(TARGET axle)
  install(TARGETS axle RUNTIME_DEPENDENCY_SET libraries DESTINATION bin COMPONENT compiler)
  install_component_files(compiler)
  install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/axle COMPONENT compiler)
  install(DIRECTORY docs examples DESTINATION share/doc/axle COMPONENT compiler
          PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)
  # To change its RPATH at installation, CMake would pad that with an empty entry, which means the current folder.
  set_target_properties(axle PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  if(AXLE_STATIC_LLVM)
    # The C and C++ libraries stay the machine's own, since its compiler builds the models.
    install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib/axle COMPONENT compiler
            PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.so")
    set_property(TARGET axle PROPERTY INSTALL_RPATH "$ORIGIN/../lib/axle" ${CMAKE_BUILD_RPATH})
    # Unlike a RUNPATH, an RPATH also finds the libraries that libraries need.
    target_link_options(axle PRIVATE LINKER:--disable-new-dtags)
  else()
    set_target_properties(axle PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Axle maintainers")
set(CPACK_PACKAGE_FILE_NAME axle-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

# Both components need a C++ library as new as the one that built them. Where GCC came from elsewhere than a Debian
# package, to depend on that library would make them impossible to install beside it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -E -dM -x c++ -include version /dev/null OUTPUT_VARIABLE macros)
string(REGEX MATCH "_GLIBCXX_RELEASE ([0-9]+)" release "${macros}")
set(release ${CMAKE_MATCH_1})
execute_process(COMMAND dpkg-query --show "--showformat=\${Version}" libstdc++6 OUTPUT_VARIABLE packaged ERROR_QUIET)
if(packaged VERSION_GREATER_EQUAL release)
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS "libstdc++6 (>= ${release})")
else()
  set(CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS "libstdc++6 (>= ${release})")
endif()
set(needs "It needs the C++ library of GCC ${release} or later.")

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME axle-runtime)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The static library and headers that run compiled models.\n${needs}")
set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME axle)
set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS "axle-runtime (= ${PROJECT_VERSION})")
# The command runs c++ on a model's sources.
set(CPACK_DEBIAN_COMPILER_PACKAGE_RECOMMENDS g++)
set(CPACK_DEBIAN_COMPILER_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_COMPILER_PACKAGE_SUGGESTS "cmake (>= ${CMAKE_MINIMUM_REQUIRED_VERSION})")
set(CPACK_DEBIAN_COMPILER_DESCRIPTION "The axle command, the headers that models include, and the manual.\n${needs}")
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
