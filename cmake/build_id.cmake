# Run as a script: writes OUTPUT, a header with VERSION and a digest of the library's sources.

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} src/*.c src/*.h src/*.cu src/*.cuh)
list(FILTER sources EXCLUDE REGEX "^src/tools/")
set(digests "")
foreach(source ${sources})
  file(SHA1 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA1 digest "${digests}")
string(SUBSTRING ${digest} 0 12 digest)
file(WRITE ${OUTPUT} "#define IG_VERSION \"${VERSION}\"\n#define IG_SOURCE_DIGEST \"${digest}\"\n")
