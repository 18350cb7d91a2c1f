cmake_minimum_required(VERSION 3.16.3...3.28 FATAL_ERROR)

project(BoneRisk)

# The extensions index reads these addresses as text, so they cannot be variables.
# `scripts/build_extension.py --set-address URL` rewrites them.
set(EXTENSION_HOMEPAGE "https://github.com/OWNER/SlicerBoneRisk")
set(EXTENSION_CONTRIBUTORS "The BoneRisk contributors")
set(EXTENSION_DESCRIPTION "Measures bone in CT scans and radiographs, and builds fracture-risk scores with honest validation. For research, not diagnosis.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/OWNER/SlicerBoneRisk/main/Resources/BoneRisk.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/OWNER/SlicerBoneRisk/main/docs/images/trabecular.png https://raw.githubusercontent.com/OWNER/SlicerBoneRisk/main/docs/images/spine.png https://raw.githubusercontent.com/OWNER/SlicerBoneRisk/main/docs/images/texture.png https://raw.githubusercontent.com/OWNER/SlicerBoneRisk/main/docs/images/hip.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(BoneRiskModules)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
