baton_module(server
  SOURCES access.cpp admin_routes.cpp admission.cpp blame.cpp check.cpp check_report.cpp choice.cpp
          choices.cpp quarantine.cpp reply_size.cpp
          client_routes.cpp config.cpp config_access.cpp config_workers.cpp context.cpp explain.cpp
          generate.cpp leg_call.cpp legs.cpp metrics.cpp prepare.cpp recent_requests.cpp
          recovery.cpp release_call.cpp rendering_check.cpp reply_sender.cpp request_body.cpp
          request_record.cpp served_model.cpp server.cpp status_page.cpp systemd.cpp trial_sender.cpp
          worker_routes.cpp
  USES api fleet hub
  LINKS OpenSSL::Crypto PkgConfig::prometheus PkgConfig::systemd PkgConfig::xxhash)

foreach(kind html css js)
  file(READ status_page/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS status_page/page.${kind})
endforeach()
configure_file(status_page/files.h.in generated/status_page_files.h @ONLY)
target_include_directories(baton_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
