"""`slicer.app`, the loading of modules, and the handle that tests drive it all with."""

import atexit
import importlib
import sys
import tempfile
import time
import traceback
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import slicer
from PIL import Image
from PySide6 import QtCore, QtWidgets

from host import bases, files, i18n, proxies, scene, views, widgets
from host.proxies import ClassProxy, Proxy, unwrap

MODULES = Path(__file__).resolve().parents[2] / "BoneRiskModules"


class qSlicerScriptedLoadableModuleWidget(QtWidgets.QWidget):
    def self(self):
        return self._python


class qSlicerScriptedLoadableModule(QtCore.QObject):
    title, helpText = widgets.stored("title", ""), widgets.stored("helpText", "")
    categories, dependencies = widgets.stored("categories", ()), widgets.stored("dependencies", ())
    contributors, hidden = widgets.stored("contributors", ()), widgets.stored("hidden", False)
    acknowledgementText = widgets.stored("acknowledgementText", "")
    name, path = property(lambda self: self._path.stem), property(lambda self: str(self._path))

    def __init__(self, path):
        super().__init__()
        self._path, self._widget = path, None
        self._source = importlib.import_module(path.stem)
        self._python = getattr(self._source, path.stem)(Proxy(self))

    def widgetRepresentation(self):
        if not self._widget:
            self._widget = qSlicerScriptedLoadableModuleWidget(unwrap(slicer.util.mainWindow()))
            QtWidgets.QVBoxLayout(self._widget)
            self._widget._python = getattr(self._source, self.name + "Widget")(Proxy(self._widget))
            self._widget._python.setup()
            self._widget.show()
        return self._widget


class qSlicerModuleManager(QtCore.QObject):
    def __init__(self):
        super().__init__()
        self._modules = {}

    def module(self, name):
        return self._modules.get(name)

    def modulesNames(self):
        return list(self._modules)


class MainWindow(QtWidgets.QWidget):
    """Its own module selector."""

    selected = None

    def selectModule(self, name):
        for event, module in (("exit", self.selected), ("enter", name)):
            if module and hasattr(slicer.modules, module.lower()):
                getattr(slicer.util.getModuleWidget(module), event, lambda: None)()
        self.selected = name
        if name == "SegmentEditor" and not slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSegmentEditorNode"):
            editor = slicer.vtkMRMLSegmentEditorNode()
            editor.SetSingletonTag(name)
            slicer.mrmlScene.AddNode(editor)


class qSlicerApplication(QtWidgets.QApplication):
    startupCompleted = QtCore.Signal()
    majorVersion, minorVersion = property(lambda self: 5), property(lambda self: 12)
    temporaryPath = property(lambda self: str(self._folder / "temporary"))
    defaultScenePath = property(lambda self: str(self._folder / "documents"))
    slicerUserSettingsFilePath = property(lambda self: str(self._folder / "settings" / "Slicer.ini"))

    def __init__(self, folder):
        super().__init__(["Slicer"])
        self.setStyle("Fusion")
        self._folder = folder
        Path(self.temporaryPath).mkdir()
        self._logic = scene.create(folder)
        self._layouts, self._modules = views.qSlicerLayoutManager(self._logic), qSlicerModuleManager()
        self._files = files.qSlicerCoreIOManager()

    def applicationLogic(self):
        return self._logic

    def layoutManager(self):
        return self._layouts

    def moduleManager(self):
        return self._modules

    def coreIOManager(self):
        return self._files

    def testingEnabled(self):
        return False


class Host:
    """The running application.

    `errors` collects what Slicer would only print: exceptions in slots and observers, and VTK's errors.
    `messages` collects the text of message boxes, and `opened` the files handed to the desktop.
    """

    def __init__(self, modules, names):
        self._folder = tempfile.TemporaryDirectory(prefix="slicer-host-", ignore_cleanup_errors=True)
        self.errors, self.messages, self.opened = [], widgets.ctkMessageBox.shown, widgets.QDesktopServices.opened
        self.examples = bases.SampleDataLogic.sources
        sys.excepthook = self.note_exception
        files.report_vtk_errors(self.errors.append)
        self._app, self._window = qSlicerApplication(Path(self._folder.name)), MainWindow()
        self._window.show()
        self._install_names()
        sys.path.insert(0, str(modules))
        for path in sorted(modules.glob("*.py")):
            if not names or path.stem in names:
                self._load(path)
        self._app.startupCompleted.emit()
        atexit.register(self.quit)

    def _install_names(self):
        own = {kind.__name__: kind for kind in (widgets.QUiLoader, widgets.QDesktopServices, widgets.QFileDialog)}
        sys.modules["qt"] = proxies.module("qt", own, proxies.QT_SOURCES)
        sys.modules["ctk"] = proxies.module("ctk", widgets.CTK)
        sys.modules["slicer.ScriptedLoadableModule"] = sys.modules["SampleData"] = slicer.ScriptedLoadableModule = bases
        sys.modules["slicer.i18n"] = slicer.i18n = i18n
        slicer.app, slicer.selfTests, slicer.dicomDatabase = Proxy(self._app), {}, files.DicomDatabase()
        for kind in (*widgets.MRML.values(), qSlicerScriptedLoadableModule, qSlicerScriptedLoadableModuleWidget):
            setattr(slicer, kind.__name__, ClassProxy(kind))
        slicer.util.mainWindow = lambda: Proxy(self._window)
        slicer.util.moduleSelector = lambda: self._window
        slicer.util._temporaryNormalCursor = nullcontext

    def _load(self, path):
        try:
            module = qSlicerScriptedLoadableModule(path)
        except Exception:
            # As in Slicer, one broken module does not keep the others from loading.
            traceback.print_exc()
            return
        self._app.moduleManager()._modules[path.stem] = module
        setattr(slicer.modules, path.stem.lower(), Proxy(module))
        if reader := getattr(module._source, path.stem + "FileReader", None):
            self._app.coreIOManager()._readers.append(reader(files.ReaderParent()))

    def note_exception(self, *exception):
        self.errors.append("".join(traceback.format_exception(*exception)))
        traceback.print_exception(*exception)

    def check_hierarchy(self):
        """The application takes every item under a segmentation for a segment, and deletes those that are none."""
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            item, children = hierarchy.GetItemByDataNode(node), []
            if item:
                hierarchy.GetItemChildren(item, children)
            if not all(hierarchy.HasItemAttribute(child, node.GetSegmentIDAttributeName()) for child in children):
                self.errors.append(f"Slicer would delete what lies under {node.GetName()}")

    def open(self, name):
        """Select a module, and return its widget."""
        slicer.util.selectModule(name)
        return slicer.util.getModuleWidget(name)

    def reload(self, name):
        """Replace a module's widget, as the Reload button does."""
        module = self._app.moduleManager().module(name)
        module.widgetRepresentation().self().cleanup()
        module.widgetRepresentation().hide()
        module._source, module._retired, module._widget = importlib.reload(module._source), module._widget, None
        return self.open(name)

    def answer(self, agree):
        """How message boxes are answered from now on."""
        widgets.ctkMessageBox.answer = QtWidgets.QMessageBox.Ok if agree else QtWidgets.QMessageBox.Cancel

    def save_as(self, path):
        """What the dialog that asks where to save answers from now on."""
        widgets.QFileDialog.answer = str(path)

    def wait(self, condition, seconds=300):
        """Turn the event loop until `condition()` holds."""
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError("The application did not get there in time")
            self._app.processEvents()
            time.sleep(0.002)

    def click(self, widget, button):
        """Click a button of a module's form, and wait for any job that it starts."""
        if not (button.enabled and button.visible):
            raise AssertionError(f"{button.text} cannot be clicked. {widget.ui.statusLabel.text}")
        button.click()
        self.wait(lambda: not widget.job)

    def apply(self, widget, **values):
        """Fill in the form, click Apply, and return the result. An error that the form shows is raised."""
        widget.form.setValues(**values)
        widget.result = None
        self.click(widget, widget.ui.applyButton)
        if widget.result is None:
            raise AssertionError(widget.ui.statusLabel.text)
        return widget.result

    def load_dicom(self, paths):
        """Load a series as the DICOM module does, but for the transform that evens out its slices."""
        return files.load_from_database(paths)

    def reload_scene(self, path):
        """Save the scene as an .mrb file, close it, and open the file."""
        assert slicer.util.saveScene(str(path))
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(str(path))

    def form_picture(self, widget, width=460):
        """The module's panel, as a Pillow image."""
        panel = unwrap(widget.parent)
        for table in panel.findChildren(widgets.qMRMLTableView):
            table.redraw()
        for _ in range(4):
            self._app.processEvents()
            panel.resize(width, max(panel.heightForWidth(width), panel.minimumSizeHint().height()))
        picture = panel.grab().toImage()
        return Image.frombytes("RGB", picture.size().toTuple(), bytes(picture.constBits()), "raw", "BGRX")

    def slice_picture(self, name="Red", size=(500, 500), fit=True):
        return Image.fromarray(self._app.layoutManager().sliceWidget(name).draw(size, fit))

    def three_d_picture(self, size=(500, 500), direction=(0.5, 1, 0.5)):
        """The 3D view, seen from `direction` in RAS."""
        return Image.fromarray(self._app.layoutManager().threeDWidget(0).threeDView().draw(size, direction))

    def chart_picture(self, node, size=(500, 500)):
        return Image.fromarray(views.draw_chart(node, size))

    def quit(self):
        atexit.unregister(self.quit)
        for module in self._app.moduleManager()._modules.values():
            if module._widget:
                module._widget.self().cleanup()
        QtCore.QTimer.singleShot(0, self._app.quit)
        self._app.exec()


@cache
def start(modules=MODULES, names=()):
    """Start the application, with the modules of a folder or only those named. A process has one."""
    return Host(Path(modules), names)
