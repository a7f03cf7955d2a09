# Installs the libraries of the package-lock.json in the current folder, from npm's cache or the user's registry.

execute_process(
  COMMAND ${node} ${npm} ci --omit=dev --prefer-offline --loglevel=error --fetch-retries=1 --fetch-retry-mintimeout=1000
          --fetch-timeout=30000
  OUTPUT_QUIET
  RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "npm could not fetch the web page's libraries. Check the network, or name a mirror in "
                      "NPM_CONFIG_REGISTRY or as registry=URL in ~/.npmrc.")
endif()
