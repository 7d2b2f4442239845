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
install_component_files(runtime)
install(FILES LICENSE DESTINATION share/doc/axle-runtime RENAME copyright COMPONENT runtime)

if(TARGET axle)
  install(TARGETS axle RUNTIME_DEPENDENCY_SET libraries DESTINATION bin COMPONENT compiler)
  install_component_files(compiler)
  install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/axle COMPONENT compiler)
  install(DIRECTORY docs examples DESTINATION share/doc/axle COMPONENT compiler
          PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)
  if(AXLE_STATIC_LLVM)
    # The C and C++ libraries stay the machine's own, since its compiler builds the models.
    install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib/axle COMPONENT compiler
            PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.so")
    set_target_properties(axle PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/axle")
    # Unlike a RUNPATH, an RPATH also finds the libraries that libraries need.
    target_link_options(axle PRIVATE LINKER:--disable-new-dtags)
  else()
    set_target_properties(axle PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The Axle maintainers")
set(CPACK_PACKAGE_FILE_NAME axle-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME axle-runtime)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS "libstdc++6 (>= 12)")
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The static library and the headers with which a program runs compiled models.")
set(CPACK_DEBIAN_COMPILER_PACKAGE_NAME axle)
# The command runs c++ on a model's sources. dpkg-shlibdeps adds the libraries.
set(CPACK_DEBIAN_COMPILER_PACKAGE_DEPENDS "axle-runtime (= ${PROJECT_VERSION}), g++ (>= 4:12)")
set(CPACK_DEBIAN_COMPILER_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_COMPILER_PACKAGE_SUGGESTS "cmake (>= 3.25)")
set(CPACK_DEBIAN_COMPILER_DESCRIPTION "The axle command, the headers that models include, and the manual.")
include(CPack)
