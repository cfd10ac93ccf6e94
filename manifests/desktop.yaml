# A Linux desktop. `rigctl screenshot desk` shows it.
apiVersion: rigs.dev/v1alpha1
kind: Rig
metadata:
  name: desk
spec:
  surface: computer
  display: {width: 1440, height: 900}
