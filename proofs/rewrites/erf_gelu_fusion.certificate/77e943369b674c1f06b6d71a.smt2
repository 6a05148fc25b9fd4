; What was simplified in the meaning of Erf.
; `unsat` shows: 1*-1 = -1
(set-logic ALL)
(assert (not (= (* 1.0 (- 1.0)) (- 1.0))))
(check-sat)
