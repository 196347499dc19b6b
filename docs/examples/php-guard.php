<?php
(new Ratemap\Limiter())->guard();
