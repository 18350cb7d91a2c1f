"""Stands in for `slicer.ScriptedLoadableModule` and `SampleData`."""

import sys
import unittest
from pathlib import Path
from typing import ClassVar

import slicer


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__
        slicer.selfTests[self.moduleName] = self.runTest

    def resourcePath(self, filename):
        return str(Path(self.parent.path).parent / "Resources" / filename)

    def runTest(self, msec=100):
        getattr(sys.modules[self.__module__], self.moduleName + "Test")().runTest()


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__.removesuffix("Widget")
        self.layout = parent.layout()

    def resourcePath(self, filename):
        return str(Path(slicer.util.modulePath(self.moduleName)).parent / "Resources" / filename)

    def setup(self):
        pass

    def cleanup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if not node:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node.SetName(self.moduleName)
            node = slicer.mrmlScene.AddNode(node)
        if node.GetAttribute("ModuleName") != self.moduleName:
            node.SetAttribute("ModuleName", self.moduleName)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    __test__ = False

    def delayDisplay(self, message, requestedDelay=None, msec=None):
        slicer.app.processEvents()


class SampleDataLogic:
    sources: ClassVar[dict] = {}

    @staticmethod
    def registerCustomSampleDataSource(category, sampleName, uris, fileNames, thumbnailFileName, customDownloader):
        SampleDataLogic.sources[sampleName] = {"thumbnail": thumbnailFileName, "load": customDownloader}
