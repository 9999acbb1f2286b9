# Engines load this library, so it needs nothing but the C and C++ runtimes and OpenSSL.
baton_module(transfer
  SOURCES checks.cpp descriptor.cpp frames.cpp host_memory.cpp layout.cpp library.cpp nearest.cpp
          plan.cpp pool.cpp presets.cpp progress.cpp receiver.cpp reception.cpp rooms.cpp rows.cpp
          sender.cpp thread_group.cpp transfer.cpp transfer_state.cpp gpu/launches.cpp
          staging/host_staging.cpp staging/slot_pool.cpp staging/staging.cpp
          transports/choice.cpp transports/mailbox.cpp transports/route.cpp transports/shm.cpp
          transports/tcp.cpp
          wire/link.cpp wire/messages.cpp wire/secret.cpp wire/socket.cpp wire/tls.cpp
  LINKS baton_kernels OpenSSL::SSL Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(baton_transfer PRIVATE .)
set_target_properties(baton_transfer PROPERTIES POSITION_INDEPENDENT_CODE ON)

# Only the headers of libfabric, CUDA and NCCL are needed to build. They are opened when first used.
find_path(BATON_FABRIC_HEADERS rdma/fabric.h)
if(BATON_FABRIC_HEADERS)
  target_sources(baton_transfer PRIVATE
    fabric/endpoint.cpp fabric/fabric_api.cpp fabric/fabric_transport.cpp fabric/inlet.cpp
    fabric/nic.cpp fabric/outlet.cpp fabric/registry.cpp)
  target_include_directories(baton_transfer SYSTEM PUBLIC ${BATON_FABRIC_HEADERS})
else()
  message(STATUS "No libfabric headers: libbaton_kv will not use RDMA")
  target_sources(baton_transfer PRIVATE fabric/absent.cpp)
endif()

if(BATON_GPU)
  target_sources(baton_transfer PRIVATE
    gpu/communicator.cpp gpu/copier.cpp gpu/cuda_api.cpp gpu/device.cpp gpu/device_memory.cpp
    gpu/device_staging.cpp gpu/ipc_memory.cpp gpu/ipc_transport.cpp gpu/lane.cpp gpu/nccl_api.cpp
    gpu/nccl_transport.cpp gpu/pair.cpp gpu/pair_table.cpp)
  target_link_libraries(baton_transfer PRIVATE baton_gpu_headers)
  set_source_files_properties(gpu/device.cpp PROPERTIES
    COMPILE_DEFINITIONS BATON_KERNEL_IMAGE="${BATON_KERNEL_IMAGE}"
    OBJECT_DEPENDS ${BATON_KERNEL_IMAGE})
else()
  target_sources(baton_transfer PRIVATE gpu/absent.cpp)
endif()

# What others link to: the C interface alone.
add_library(baton_kv SHARED c_abi.cpp)
target_link_libraries(baton_kv PRIVATE baton_transfer)
target_link_options(baton_kv PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(baton_kv PROPERTIES
  VERSION 1.0 SOVERSION 1 EXPORT_NAME kv LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(BATON_PINNED AND NOT BATON_SANITIZE)
  # An engine's process has its own libstdc++ and OpenSSL, of any version. So ours are linked in,
  # where exports.map hides them. OpenSSL leaves handlers behind, so the library is never unloaded.
  target_link_libraries(baton_kv PRIVATE ${BATON_PINNED}/lib/libssl.a ${BATON_PINNED}/lib/libcrypto.a)
  target_link_options(baton_kv PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,nodelete,-z,defs)
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/baton_kv)
write_basic_package_version_file(baton_kv-config-version.cmake
  VERSION 1.0 COMPATIBILITY SameMajorVersion)
install(TARGETS baton_kv EXPORT baton_kv
  LIBRARY COMPONENT baton_kv INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/include/baton/transfer/baton_kv.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT baton_kv)
install(EXPORT baton_kv NAMESPACE baton:: FILE baton_kv-config.cmake
  DESTINATION ${package_dir} COMPONENT baton_kv)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/baton_kv-config-version.cmake
  DESTINATION ${package_dir} COMPONENT baton_kv)
