baton_module(admin
  SOURCES explain.cpp routes.cpp screen.cpp sizing_route.cpp status_page.cpp worker_routes.cpp
  USES request)

foreach(kind html css js)
  file(READ status_page/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS status_page/page.${kind})
endforeach()
configure_file(status_page/files.h.in generated/status_page_files.h @ONLY)
target_include_directories(baton_admin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
