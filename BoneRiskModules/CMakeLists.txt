file(GLOB entries RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.py)
file(GLOB_RECURSE shared RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS BoneRiskLib/* bonerisk/* Resources/*)
list(FILTER shared EXCLUDE REGEX "/(__pycache__|\\.)")

set(scripts ${shared})
list(FILTER scripts INCLUDE REGEX "\\.py$")
set(resources ${shared})
list(FILTER resources EXCLUDE REGEX "\\.py$")

foreach(entry ${entries})
  get_filename_component(name ${entry} NAME_WE)
  slicerMacroBuildScriptedModule(
    NAME ${name}
    SCRIPTS ${entry} ${scripts}
    RESOURCES ${resources}
    WITH_GENERIC_TESTS
    )
  # All modules land in one folder, so the first brings what they share.
  set(scripts "")
  set(resources "")

  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${entry})
  endif()
endforeach()
