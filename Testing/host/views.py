"""The slice and 3D views, drawn offscreen by Slicer's own displayable managers."""

from functools import cached_property

import numpy as np
import slicer
import vtk
from PySide6 import QtCore
from vtk.util import numpy_support

_ORIENTATIONS = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}
_SHARED_MANAGERS = ("vtkMRMLMarkupsDisplayableManager", "vtkMRMLColorLegendDisplayableManager")


def _pixels(window):
    window.Render()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(window)
    grab.ReadFrontBufferOff()
    grab.Update()
    pixels = numpy_support.vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
    return pixels.reshape(*window.GetSize()[::-1], 3)[::-1].copy()


def draw_chart(node, size):
    """A chart node's own plots, in the kind of VTK chart that the plot view uses."""
    view, chart = vtk.vtkContextView(), vtk.vtkChartXY()
    view.GetRenderWindow().SetOffScreenRendering(True)
    view.GetRenderWindow().SetSize(*size)
    view.GetScene().AddItem(chart)
    chart.SetTitle(node.GetTitle())
    chart.SetShowLegend(True)
    chart.GetAxis(vtk.vtkAxis.BOTTOM).SetTitle(node.GetXAxisTitle())
    chart.GetAxis(vtk.vtkAxis.LEFT).SetTitle(node.GetYAxisTitle())
    for series in map(node.GetNthPlotSeriesNode, range(node.GetNumberOfPlotSeriesNodes())):
        plot = chart.AddPlot(
            vtk.vtkChart.POINTS if series.GetLineStyle() == series.LineStyleNone else vtk.vtkChart.LINE
        )
        plot.SetInputData(series.GetTableNode().GetTable(), series.GetXColumnName(), series.GetYColumnName())
        plot.SetColorF(*series.GetColor())
        plot.SetLabel(series.GetName())
    return _pixels(view.GetRenderWindow())


class _Canvas:
    """A renderer that lasts for one picture, so that no test pays for drawing that it does not look at."""

    def __init__(self, factory, managers, node, size, background=None):
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        if background:
            self.renderer.AddViewProp(background)
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetSize(*size)
        self.window.AddRenderer(self.renderer)
        self._events = vtk.vtkRenderWindowInteractor()
        self._events.SetRenderWindow(self.window)
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for name in (*managers, *_SHARED_MANAGERS):
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self._group = slicer.vtkMRMLDisplayableManagerGroup()
        self._group.Initialize(factory, self.renderer)
        self._group.SetMRMLDisplayableNode(node)
        # Managers catch up with the nodes that came before them at the end of a batch.
        slicer.mrmlScene.StartState(slicer.mrmlScene.BatchProcessState)
        slicer.mrmlScene.EndState(slicer.mrmlScene.BatchProcessState)

        # All but that of legends, which must see them arrive.
        for legend in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"):
            owner = legend.GetDisplayableNode()
            slicer.mrmlScene.RemoveNode(legend)
            owner.AddAndObserveDisplayNodeID(slicer.mrmlScene.AddNode(legend).GetID())
            legend.Modified()

    def finish(self):
        pixels = _pixels(self.window)
        self._group.SetMRMLDisplayableNode(None)
        self.window.Finalize()
        return pixels


class qMRMLSliceWidget(QtCore.QObject):
    def __init__(self, name, application):
        super().__init__()
        self._logic = slicer.vtkMRMLSliceLogic()
        self._logic.SetMRMLApplicationLogic(application)
        self._logic.SetMRMLScene(slicer.mrmlScene)
        node = self._logic.AddSliceNode(name)
        node.SetDefaultOrientation(_ORIENTATIONS[name])
        node.SetOrientation(_ORIENTATIONS[name])
        application.GetSliceLogics().AddItem(self._logic)
        self._logic.ResizeSliceNode(500, 500)

    def sliceLogic(self):
        return self._logic

    def mrmlSliceNode(self):
        return self._logic.GetSliceNode()

    def mrmlSliceCompositeNode(self):
        return self._logic.GetSliceCompositeNode()

    def draw(self, size, fit):
        node = self.mrmlSliceNode()
        node.SetMappedInLayout(1)
        self._logic.ResizeSliceNode(*size)
        if fit:
            self._logic.FitSliceToBackground()
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        managers = ["vtkMRMLSegmentationsDisplayableManager2D", "vtkMRMLModelSliceDisplayableManager"]
        actor = None
        if self._logic.GetImageDataConnection():
            mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
            mapper.SetInputConnection(self._logic.GetImageDataConnection())
            mapper.SetColorWindow(255)
            mapper.SetColorLevel(127.5)
            actor.SetMapper(mapper)
            actor.GetProperty().SetDisplayLocationToBackground()
        return _Canvas(factory, managers, node, size, actor).finish()


class qMRMLThreeDView(QtCore.QObject):
    """Its pictures always frame all that is in view."""

    def resetFocalPoint(self):
        pass

    def resetCamera(self):
        pass

    def mrmlViewNode(self):
        return self._node

    @cached_property
    def _node(self):
        node = slicer.vtkMRMLViewNode()
        node.SetLayoutName("1")
        return slicer.mrmlScene.AddNode(node)

    def draw(self, size, direction):
        self._node.SetMappedInLayout(1)
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        managers = ["vtkMRMLModelDisplayableManager", "vtkMRMLSegmentationsDisplayableManager3D"]
        canvas = _Canvas(factory, managers, self._node, size)
        vtk.vtkLightKit().AddLightsToRenderer(canvas.renderer)
        canvas.renderer.GradientBackgroundOn()
        canvas.renderer.SetBackground(self._node.GetBackgroundColor())
        canvas.renderer.SetBackground2(self._node.GetBackgroundColor2())
        camera = canvas.renderer.GetActiveCamera()
        camera.SetFocalPoint(0, 0, 0)
        camera.SetPosition(np.asarray(direction, float))
        camera.SetViewUp(0, 0, 1)
        canvas.renderer.ResetCameraScreenSpace(0.95)
        return canvas.finish()


class qMRMLThreeDWidget(QtCore.QObject):
    def __init__(self):
        super().__init__()
        self._view = qMRMLThreeDView()

    def threeDView(self):
        return self._view


class qSlicerLayoutManager(QtCore.QObject):
    threeDViewCount = property(lambda self: 1)
    layout = property(lambda self: self._node().GetViewArrangement(), lambda self, layout: self.setLayout(layout))

    def __init__(self, application):
        super().__init__()
        self._application, self._three_d = application, qMRMLThreeDWidget()
        self._slices = {name: qMRMLSliceWidget(name, application) for name in _ORIENTATIONS}

    def setLayout(self, layout):
        self._node().SetViewArrangement(layout)

    def sliceViewNames(self):
        return list(self._slices)

    def sliceWidget(self, name):
        return self._slices.get(name)

    def threeDWidget(self, index):
        return self._three_d

    def mrmlSliceLogics(self):
        return self._application.GetSliceLogics()

    def resetSliceViews(self):
        for widget in self._slices.values():
            widget.sliceLogic().FitSliceToAll()

    def _node(self):
        return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
