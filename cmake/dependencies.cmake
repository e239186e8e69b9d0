# Each library is the system's copy, or else a pinned release that is fetched into the build tree.

set(INGOT_SOURCES "" CACHE PATH "Holds the folders jansson, cmocka and xxhash, in place of fetching")
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

# Unpacks a release, and sets `source` to its folder. Failing that, names the package to install.
function(ingot_fetch name release url sha256 package)
  if(INGOT_SOURCES)
    set(source ${INGOT_SOURCES}/${name} PARENT_SCOPE)
    return()
  endif()
  set(folder ${PROJECT_BINARY_DIR}/dependencies)
  set(source ${folder}/${release} PARENT_SCOPE)
  if(EXISTS ${folder}/${release})
    return()
  endif()
  message(STATUS "Fetching ${url}")
  set(archive ${folder}/${release}.archive)
  file(DOWNLOAD ${url} ${archive} INACTIVITY_TIMEOUT 30 TLS_VERIFY ON STATUS status)
  file(SHA256 ${archive} found)
  if(NOT found STREQUAL sha256)
    message(FATAL_ERROR "${package} is not installed, and ${url} did not give the pinned release "
                        "(${status}). On Debian or Ubuntu: sudo apt-get install ${package}")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${folder})
endfunction()

# Defines the target `name`.
function(ingot_require name release url sha256 package)
  find_path(${name}_INCLUDE_DIR ${name}.h)
  find_library(${name}_LIBRARY ${name})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    add_library(${name} INTERFACE IMPORTED)
    target_include_directories(${name} INTERFACE ${${name}_INCLUDE_DIR})
    target_link_libraries(${name} INTERFACE ${${name}_LIBRARY})
    return()
  endif()
  ingot_fetch(${name} ${release} ${url} ${sha256} ${package})
  # The library alone, built in its own dialect of C and not held to our warnings.
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_C_EXTENSIONS ON)
  unset(CMAKE_C_VISIBILITY_PRESET)
  set(CMAKE_C_FLAGS "${CMAKE_C_FLAGS} -w")
  foreach(option JANSSON_BUILD_DOCS JANSSON_EXAMPLES JANSSON_INSTALL WITH_EXAMPLES)
    set(${option} OFF)
  endforeach()
  set(JANSSON_WITHOUT_TESTS ON)
  set(built ${PROJECT_BINARY_DIR}/dependencies/${name}-build)
  add_subdirectory(${source} ${built} EXCLUDE_FROM_ALL)
  target_include_directories(${name} SYSTEM INTERFACE $<BUILD_INTERFACE:${built}/include>
                                                      $<BUILD_INTERFACE:${source}/include>)
endfunction()

find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  ingot_fetch(xxhash xxHash-0.8.2
              https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.2.tar.gz
              baee0c6afd4f03165de7a4e67988d16f0f2b257b51d0e3cb91909302a26a79c4 libxxhash-dev)
  set(XXHASH_INCLUDE_DIR ${source})
endif()

ingot_require(jansson jansson-2.14
              https://github.com/akheron/jansson/releases/download/v2.14/jansson-2.14.tar.gz
              5798d010e41cf8d76b66236cfb2f2543c8d082181d16bc3085ab49538d4b9929 libjansson-dev)

if(INGOT_TESTS)
  ingot_require(cmocka cmocka-1.1.7 https://cmocka.org/files/1.1/cmocka-1.1.7.tar.xz
                810570eb0b8d64804331f82b29ff47c790ce9cd6b163e98d47a4807047ecad82 libcmocka-dev)
endif()
