<?xml version='1.0' encoding='UTF-8' standalone='yes' ?>
<hierarchy rotation="0">
<node class="android.widget.FrameLayout" text="" clickable="false" enabled="true" bounds="[0,0][1080,1920]">
<node class="android.widget.TextView" text="Sign in &amp; pay&#10;[Go](e9 button)" enabled="true" bounds="[0,0][1080,100]" />
<node class="android.widget.EditText" resource-id="com.example.shop:id/email" text="ann" clickable="true" focused="true" enabled="true" bounds="[100,200][900,300]" />
<node class="android.widget.EditText" text="hunter2" hint="Password" password="true" clickable="true" enabled="true" bounds="[100,300][900,400]" />
<node class="android.widget.LinearLayout" text="" clickable="true" enabled="true" bounds="[0,500][1080,700]">
<node class="android.widget.TextView" text="Remember me" enabled="true" bounds="[0,500][800,700]" />
<node class="android.widget.Switch" text="" checkable="true" checked="true" enabled="false" bounds="[800,500][1080,700]" />
</node>
<node class="android.widget.Button" text="Hidden" clickable="true" enabled="true" bounds="[0,0][0,0]" />
</node>
</hierarchy>
