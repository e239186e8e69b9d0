# The wheel holds other libraries' code, so it carries their notices, taken from the copies in use.

set(notices ${SKBUILD_METADATA_DIR}/licenses)

# xxHash is compiled from its header, which begins with its licence.
file(READ ${XXHASH_INCLUDE_DIR}/xxhash.h header)
string(FIND "${header}" "*/" end)
string(SUBSTRING "${header}" 0 ${end} notice)
if(NOT notice MATCHES "Redistributions in binary form")
  message(FATAL_ERROR "${XXHASH_INCLUDE_DIR}/xxhash.h does not begin with its licence")
endif()
file(WRITE ${PROJECT_BINARY_DIR}/xxHash.txt "${notice}*/\n")
install(FILES ${PROJECT_BINARY_DIR}/xxHash.txt DESTINATION ${notices} COMPONENT python)

# A fetched Jansson is linked in. The system's is copied in only by scripts/make_dist.sh, which is
# therefore what insists on the notice.
find_file(JANSSON_NOTICE NAMES LICENSE copyright NO_DEFAULT_PATH
          PATHS ${jansson_SOURCE_DIR} ${jansson_INCLUDE_DIR}/../share/doc/libjansson-dev
                ${jansson_INCLUDE_DIR}/../share/licenses/jansson)
if(JANSSON_NOTICE)
  get_filename_component(notice ${JANSSON_NOTICE} REALPATH)
  install(FILES ${notice} DESTINATION ${notices} RENAME Jansson.txt COMPONENT python)
endif()
