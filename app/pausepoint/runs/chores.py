from pausepoint.runs.tasks import repeat as repeat
