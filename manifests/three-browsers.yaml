# A terminal that serves a page at https://page.test, and a browser of each engine to look at it.
# They share a conversation, so in each browser, localhost is this terminal.
apiVersion: rigs.dev/v1alpha1
kind: Rig
metadata: {name: server}
spec:
  surface: terminal
  conversation: compare
  setup:
    - mkdir site
    - echo '<!doctype html><title>Order</title><h1>Order</h1>' >site/index.html
    - echo '<label>Day <input type=date value=2030-01-02></label>' >>site/index.html
    - echo '<label>Size <select><option>Small<option>Large</select></label>' >>site/index.html
    - echo '<button onclick="this.textContent = `Thanks`">Send</button>' >>site/index.html
  services:
    - {name: web, command: python3 -m http.server 3000 --directory site}
---
apiVersion: rigs.dev/v1alpha1
kind: DevDomain
metadata: {name: page}
spec: {domain: page.test, rig: server, port: 3000}
---
apiVersion: rigs.dev/v1alpha1
kind: Rig
metadata: {name: chromium}
spec: {surface: browser, engine: chromium, conversation: compare}
---
apiVersion: rigs.dev/v1alpha1
kind: Rig
metadata: {name: firefox}
spec: {surface: browser, engine: firefox, conversation: compare}
---
apiVersion: rigs.dev/v1alpha1
kind: Rig
metadata: {name: webkit}
spec: {surface: browser, engine: webkit, conversation: compare}
