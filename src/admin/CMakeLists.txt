baton_module(admin
  SOURCES explain.cpp routes.cpp screen.cpp sizing_route.cpp status_page.cpp worker_routes.cpp
  USES request)

# The scripts are joined in this order and share one scope. page.js starts the page, so it is last.
set(page_files page.html page.css
  dom.js format.js table.js plot.js metrics.js daemon.js
  targets.js summary.js advice.js usage.js traffic.js requests.js explanation.js fleet.js page.js)
foreach(name ${page_files})
  file(READ status_page/${name} text)
  string(REGEX REPLACE ".*\\." "" kind ${name})
  string(APPEND page_${kind} "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS status_page/${name})
endforeach()
configure_file(status_page/files.h.in generated/status_page_files.h @ONLY)
target_include_directories(baton_admin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
